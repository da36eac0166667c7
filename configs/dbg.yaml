description: Keep debug info and assertions, and do not optimise.
mode: dbg
