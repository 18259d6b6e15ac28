"""From the files of images to their embeddings, through the `Vision` of a runner."""
