"""Models from logs, in one process or on a Dask cluster."""

from streamkde.fitting.run import Fitted, fit, fit_logs

__all__ = ["Fitted", "fit", "fit_logs"]
