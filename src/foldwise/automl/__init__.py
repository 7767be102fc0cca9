"""Model selection and stacking: the steps of `select`."""
