"""H.265's headers, as far as the picture order count. Names and clauses are the standard's."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tercel.preprocess.sources.bitstream.header import Header, UnusualError
from tercel.preprocess.sources.bitstream.nal import SLICE_HEADER_BYTES, Bits, NalReader, sized

_TRAILING, _LEADING, _IDR, _CRA = range(6), range(6, 10), (19, 20), 21
_VPS, _SPS, _PPS, _SEI = 32, 33, 34, 39
_ENDS = (36, 37)  # of a sequence or a stream, after which a decoder may discard pictures
_PROFILE_BITS, _LEVEL_BITS = 88, 8


class _Sequence(NamedTuple):
    top_sub_layer: int
    order_bits: int


class _PictureSet(NamedTuple):
    sequence: int
    extra_slice_bits: int


class H265Reader(NalReader):
    def __init__(self, extradata: bytes) -> None:
        self._sequences: dict[int, _Sequence] = {}
        self._picture_sets: dict[int, _PictureSet] = {}
        super().__init__(extradata)

    def _read_record(self, record: bytes) -> Iterator[memoryview]:
        """hvcC"""
        self._length_bytes, place = (record[21] & 3) + 1, 23
        for _ in range(record[22]):  # an array for each type of unit
            count, place = int.from_bytes(record[place + 1 : place + 3]), place + 3
            for unit in islice(sized(record, place, 2), count):
                place += 2 + len(unit)
                yield unit

    def _read_unit(self, unit: memoryview) -> Header | None:
        kind, layer = unit[0] >> 1, (unit[0] & 1) << 5 | unit[1] >> 3
        if kind > 63 or kind in _ENDS:  # the first has forbidden_zero_bit set
            raise UnusualError
        if layer:  # a second view, or alpha
            return None
        if kind < _VPS and unit[2] & 128:  # first_slice_segment_in_pic_flag
            return self._read_slice(Bits(unit[2:SLICE_HEADER_BYTES]), kind, (unit[1] & 7) - 1)
        if kind == _SEI:
            self._read_messages(unit[2:])
        elif kind == _VPS:
            self._is_new(kind, unit[2] >> 4, unit)
        elif kind == _SPS:
            self._read_sequence(unit)
        elif kind == _PPS:
            self._read_picture_set(unit)
        return None

    def _read_sequence(self, unit: memoryview) -> None:
        """7.3.2.2.1"""
        bits = Bits(unit[2:])
        top_sub_layer = bits.fixed(8) >> 1 & 7
        bits.fixed(_PROFILE_BITS + _LEVEL_BITS)
        present = [(bits.fixed(1), bits.fixed(1)) for _ in range(8 if top_sub_layer else 0)]
        for has_profile, has_level in present[:top_sub_layer]:
            bits.fixed(has_profile * _PROFILE_BITS + has_level * _LEVEL_BITS)
        number = bits.golomb(15)
        if not self._is_new(_SPS, number, unit):
            return
        self._sequences.pop(number, None)
        if bits.golomb(3) == 3 and bits.fixed(1):  # separate_colour_plane_flag
            raise UnusualError
        bits.golomb(), bits.golomb()  # the size
        for _ in range(4 * bits.fixed(1) + 2):  # the conformance window, if any, and bit depths
            bits.golomb()
        self._sequences[number] = _Sequence(top_sub_layer, bits.golomb(12) + 4)

    def _read_picture_set(self, unit: memoryview) -> None:
        """7.3.2.3.1"""
        bits = Bits(unit[2:])
        number, sequence = bits.golomb(63), bits.golomb(15)
        self._is_new(_PPS, number, unit)
        self._picture_sets.pop(number, None)
        if bits.fixed(2) & 1:  # output_flag_present_flag: some pictures may never be shown
            raise UnusualError
        self._picture_sets[number] = _PictureSet(sequence, bits.fixed(3))

    def _read_slice(self, bits: Bits, kind: int, sub_layer: int) -> Header:
        """7.3.6.1 and 8.3.1"""
        is_idr, is_leading = kind in _IDR, kind in _LEADING
        is_key = is_idr or kind == _CRA
        if not (is_key or is_leading or kind in _TRAILING):  # a broken link, or a reserved type
            raise UnusualError
        bits.fixed(1)
        if is_key and bits.fixed(1):  # no_output_of_prior_pics_flag
            self._is_plain = False
        picture_set = self._picture_sets[bits.golomb()]
        sequence = self._sequences[picture_set.sequence]
        bits.fixed(picture_set.extra_slice_bits)
        bits.golomb(2)  # slice_type
        order = 0 if is_idr else self._unwrap(bits.fixed(sequence.order_bits), sequence.order_bits)
        # An even type is no reference in its own sub-layer, but may be one for a higher sub-layer.
        serves_own_layer = is_key or kind % 2 == 1
        if serves_own_layer and not (is_leading or sub_layer):
            self._anchor = order
        is_reference = serves_own_layer or sub_layer < sequence.top_sub_layer
        return Header(order, is_key, is_key, is_idr, is_reference, is_leading)
