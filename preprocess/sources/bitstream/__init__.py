"""What a packet's headers say of its picture, which tells whether it must be decoded."""
