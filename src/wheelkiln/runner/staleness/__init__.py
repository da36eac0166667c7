"""Decides which steps must run: those whose command, tools or files read have changed.

`schedule` is the way in. It keeps a `buildlog` of the steps that succeeded, with what each one
read. `reads` learns that from `depscan`, `commandlines` and `tools`, and `searchpath` notices a
file that hides one of them. `objectcache` and `cacheentries` share objects between cells.
"""
