"""How text, dates, commands and tool names are read for a verdict."""
