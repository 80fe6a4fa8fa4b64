"""The facts about a coded picture on which skipping it depends."""

from typing import NamedTuple


class Header(NamedTuple):
    """A packet has one only if it holds exactly one frame, and leaves the decoder's settings alone.

    Attributes:
        order: Pictures are shown in this order (the picture order count), from one IDR to the next.
        is_key: It is decoded without other pictures, and may start a group.
        is_entry: A new decoder can start here, and gives the same pictures but for leading ones.
        is_idr: Nothing from here on refers to anything before it.
        is_reference: A later picture may refer to it.
        is_leading: It follows an entry but is shown before it. Only other such refer to it.
    """

    order: int
    is_key: bool
    is_entry: bool
    is_idr: bool
    is_reference: bool
    is_leading: bool = False


STANDS_ALONE = Header(order=0, is_key=True, is_entry=True, is_idr=True, is_reference=False)


class UnusualError(Exception):
    """The data is damaged, or uses a feature whose effects only the decoder knows."""
