"""Makes the wheel of a variant with `one_wheel`, from one plain wheel for each of its members.

`building` is the way in. It has the project's backend build the members, which `plain` describes.
`agreement` and `metadata` refuse what cannot be one wheel, and rewrite/builds/ joins the rest.
"""
