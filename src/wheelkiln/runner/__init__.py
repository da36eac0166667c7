"""Carries out plans. All the effects of a native build happen here."""
