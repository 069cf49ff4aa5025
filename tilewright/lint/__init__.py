"""Imports modules, and reports each kernel declaration that fails or that a target cannot run."""
