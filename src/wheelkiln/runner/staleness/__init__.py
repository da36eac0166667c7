"""Decides which steps must run: those whose command, tools or files read have changed.

`schedule` is the way in. It keeps a `buildlog` of the steps that succeeded, with what each one
read. `reads` learns that from `depscan`, `commandlines` and `tools`, and `runs` tells whether it
held still while the step ran. `searchpath` notices a file that appears under a name that was
looked for. Where the names are not known, `trees` notices any new file, and `preprocessing` tells
whether it matters. `objectcache` and `cacheentries` share objects between cells.
"""
