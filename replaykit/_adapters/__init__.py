"""One file for each library, with all that we know of it. `_intercept/frameworks.py` lists them.

Each file ends with its `ADAPTER`. It is loaded with whichever release of the library is installed,
so it imports from the library only inside functions, once it holds one of the library's objects.
`_intercept/hooks.py` has what the adapters share.
"""
