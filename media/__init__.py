"""Uploaded images and videos: their renditions and their URLs."""
