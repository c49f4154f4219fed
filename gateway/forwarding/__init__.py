"""The edge client. Nothing here may import Polars, Spark or the server, since it runs on small machines."""
