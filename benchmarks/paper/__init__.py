"""The experiments of the MLP-MDS paper, through the real commands. See docs/paper.md."""
