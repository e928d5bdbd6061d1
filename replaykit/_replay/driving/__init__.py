"""Calling the agent: importing it, making its inputs, and taking its turns."""
