"""`tercel quantize`: from a float detector and footage to a recipe that runs in int8."""
