"""The codec: live values as trees that can be stored, compared and rebuilt."""
