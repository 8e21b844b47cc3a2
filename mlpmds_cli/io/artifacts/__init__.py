"""What the commands write for each other: samples, embeddings, models, maps and reports."""
