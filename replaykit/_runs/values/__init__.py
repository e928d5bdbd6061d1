"""The codec: live values as trees that can be stored, compared and rebuilt.

`encode` copies a value into a tree, and `decode` makes a fresh value of one. The language's own
sorts of data, such as sequences and data classes, are `kinds`. A particular library's class, or a
user's, has a `Form` that takes it apart into those. Anything else is kept as an opaque node that
names it, and is refused when it is to be served.
"""
