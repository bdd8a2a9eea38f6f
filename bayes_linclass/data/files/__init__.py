"""Reading CSV, TSV, Parquet and Excel files as people save them, and writing predictions."""
