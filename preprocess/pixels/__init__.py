"""Work on pixels, whatever they are for: turning, converting colours and scaling."""
