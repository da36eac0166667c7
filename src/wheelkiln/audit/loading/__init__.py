"""This package models glibc's dynamic loader, on wheels as they would lie once installed."""
