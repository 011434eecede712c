"""From CVXPY's expression trees to a `Composite`. These modules import CVXPY, so they are imported on first use."""
