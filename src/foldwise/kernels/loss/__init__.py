"""Compiled losses and their gradients.

`fused` serves the training loops. `binary` and `multiclass` serve `foldwise.losses`, through the calling convention
in `interface`. Both use the arithmetic in `formulas`.
"""
