"""Races whole networks on emulated Arm cores, in instructions and modelled cycles."""
