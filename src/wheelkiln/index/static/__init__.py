"""A static index is a package index of plain files, which any web server can serve.

catalog.json               what the index lists; every page follows from it
index.html, index.json     the list of projects, whose HTML is also the page for people
PROJECT/                   a project's page, and its files unless they are served elsewhere
LABEL/ and LABEL/PROJECT/  an index of only the files with one local version, such as cu130
"""
