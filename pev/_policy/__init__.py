"""Decides what to do with a call. Nothing here touches the store or runs a tool."""
