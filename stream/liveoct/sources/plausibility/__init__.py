"""Refusing a calibration that no instrument has, and frames that are not what they are declared to be."""
