"""Code that runs in processes of its own, most of it under the Python that has torch."""
