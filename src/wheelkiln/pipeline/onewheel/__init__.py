"""Makes the wheel of a variant with `one_wheel`, from one plain wheel for each of its members.

`building` is the way in. It has the project's backend build them, as backends/plain.py says.
`agreement` and `metadata` refuse what cannot be one wheel, and rewrite/builds/ joins the rest.
"""
