"""A long `--help` in groups, with the few options that most people need first."""

import click

# An option that no group lists stands in the first.
_GROUPS = {
    "Options": "",
    "Columns": "lat-column lon-column crs alt-column features id-column pair-columns x-column "
    "y-column z-column",
    "Files": "layer encoding delimiter skip-rows format prefix",
    "Rows": "on-invalid include-zero include-outliers",
    "The sample": "size method weights eps-km",
    "The layout": "metric solver max-passes",
    "The network": "layers activation optimizer inputs epochs learning-rate holdout",
    "Running": "seed jobs scheduler config json quiet verbose help",
}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = {f"--{name}": title for title, names in _GROUPS.items() for name in names.split()}
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in _GROUPS}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                rows[titles.get(max(option.opts, key=len), "Options")].append(row)
        for title in filter(rows.get, rows):
            with formatter.section(title):
                formatter.write_dl(rows[title])
