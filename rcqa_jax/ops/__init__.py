"""Functions of arrays alone. Each has a plain definition, and tuned paths behind the same name: see `paths`.

Padding is invisible to all of them, and their results there are zero.
"""
