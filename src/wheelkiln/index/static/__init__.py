"""A package index of plain files, which any web server can serve."""
