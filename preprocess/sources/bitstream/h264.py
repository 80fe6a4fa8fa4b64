"""H.264's headers, as far as the picture order count. Names and clauses are the standard's."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tercel.preprocess.sources.bitstream.header import Header, UnusualError
from tercel.preprocess.sources.bitstream.nal import SLICE_HEADER_BYTES, Bits, NalReader, sized

_SLICE, _IDR, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_PARTITIONS = (2, 3, 4)
_I_SLICES = (2, 7)
_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


class _Sequence(NamedTuple):
    frame_num_bits: int
    order_bits: int  # 0 where pictures are shown in the order of their decoding


class H264Reader(NalReader):
    """Only an IDR picture counts as an entry. After a recovery point, FFmpeg makes up the
    references that it lacks, and nothing promises the very same pictures."""

    def __init__(self, extradata: bytes) -> None:
        self._sequences: dict[int, _Sequence] = {}
        self._sequence_of: dict[int, int] = {}  # by the id of a picture parameter set
        super().__init__(extradata)

    def _read_record(self, record: bytes) -> Iterator[memoryview]:
        """avcC"""
        self._length_bytes, place = (record[4] & 3) + 1, 5
        for count_mask in (31, 255):  # sequence parameter sets, then picture ones
            count, place = record[place] & count_mask, place + 1
            for unit in islice(sized(record, place, 2), count):
                place += 2 + len(unit)
                yield unit

    def _read_unit(self, unit: memoryview) -> Header | None:
        kind = unit[0] & 31
        if unit[0] & 128 or kind in _PARTITIONS:
            raise UnusualError
        if kind in (_SLICE, _IDR) and unit[1] & 128:  # first_mb_in_slice is 0
            return self._read_slice(Bits(unit[1:SLICE_HEADER_BYTES]), kind == _IDR, unit[0] >= 32)
        if kind == _SEI:
            self._read_messages(unit[1:])
        elif kind == _SPS:
            bits = Bits(unit[1:])
            profile, number = bits.fixed(24) >> 16, bits.golomb(31)
            if self._is_new(kind, number, unit):
                self._sequences.pop(number, None)
                self._sequences[number] = _read_sequence(bits, profile)
        elif kind == _PPS:
            bits = Bits(unit[1:])
            number = bits.golomb(255)
            self._is_new(kind, number, unit)
            self._sequence_of[number] = bits.golomb(31)
        return None

    def _read_slice(self, bits: Bits, is_idr: bool, is_reference: bool) -> Header:
        """7.3.3 and 8.2.1"""
        bits.golomb()  # first_mb_in_slice
        is_key = bits.golomb(9) in _I_SLICES
        sequence = self._sequences[self._sequence_of[bits.golomb()]]
        bits.fixed(sequence.frame_num_bits)
        if is_idr:
            bits.golomb()  # idr_pic_id
            self._anchor = 0
        if sequence.order_bits:
            order = self._unwrap(bits.fixed(sequence.order_bits), sequence.order_bits)
        else:
            order = self._anchor + 1
        if is_reference or not sequence.order_bits:
            self._anchor = order
        return Header(order, is_key, is_entry=is_idr, is_idr=is_idr, is_reference=is_reference)


def _read_sequence(bits: Bits, profile: int) -> _Sequence:
    """7.3.2.1.1, after seq_parameter_set_id."""
    if profile in _HIGH_PROFILES:
        is_444 = bits.golomb(3) == 3
        if is_444 and bits.fixed(1):  # separate_colour_plane_flag
            raise UnusualError
        bits.golomb(), bits.golomb(), bits.fixed(1)  # bit depths, and lossless coding
        if bits.fixed(1):  # seq_scaling_matrix_present_flag
            for matrix in range(12 if is_444 else 8):
                if bits.fixed(1):
                    _pass_scaling_list(bits, 16 if matrix < 6 else 64)
    frame_num_bits, order_type = bits.golomb(12) + 4, bits.golomb(2)
    if order_type == 1:
        raise UnusualError
    order_bits = bits.golomb(12) + 4 if order_type == 0 else 0
    bits.golomb(), bits.fixed(1), bits.golomb(), bits.golomb()  # references, gaps, and the size
    if not bits.fixed(1):  # frame_mbs_only_flag: without it, a packet may hold half a frame
        raise UnusualError
    return _Sequence(frame_num_bits, order_bits)


def _pass_scaling_list(bits: Bits, size: int) -> None:
    """Signed steps from 8. The list ends early where they reach 0."""
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return
