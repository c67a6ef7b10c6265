"""Lowers a verified float file to float16 or int8, as far as a budget for the error allows."""
