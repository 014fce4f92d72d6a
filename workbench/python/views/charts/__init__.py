"""Charts and tables that several views share: as plain data, as JSON, and with matplotlib."""
