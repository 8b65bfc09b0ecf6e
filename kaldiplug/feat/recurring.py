"""Find audio that recurs: spans that two recordings share, and the prompts of a background.

The search is seed and extend. Peak triplet hashes that agree on a time offset give a seed, and the
Hamming distance between the frames' codes at that offset verifies it and gives its boundaries.
Spans are int64 arrays (count, 2) of start and exclusive end frame, sorted and merged.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.feat.landmarks import (
    HASH_BITS,
    Landmarks,
    compute_hashes,
    concatenate_landmarks,
    expand_ranges,
    merge_spans,
    select_spans,
)

MIN_PROMPT_SPEAKERS = 3
MAX_PROMPT_FRAMES = 180_000  # 30 minutes of speech: 1.7 MB
_MIN_NEW_PROMPT_FRAMES = 30
_MIN_EDGE_SPEAKER_FRACTION = 0.25
_MAX_OVERSHOOT_FRAMES = 120
_PROMPT_GAP_FRAMES = 1000  # between stored prompts
_MAX_UNSAMPLED_PEAKS = 1_000_000  # a larger background is searched on a sample of the hashes
_MIN_HASH_FRACTION = 1 / 12

_MAX_HASH_REPEATS = 3
_MIN_SEED_HITS = 3
_MIN_SEED_FRAMES = 8  # chance hits cluster on the harmonics of one instant
_MAX_SEED_GAP_FRAMES = 100

# A frame scores a threshold minus its Hamming distance, in bits. Unrelated frames differ in 16.
_MATCH_DISTANCE = 10.0
_MIN_MATCH_SCORE = 240.0
_MIN_MATCH_FRAMES = 70  # a codec's idle-line patterns recur for up to 0.5 s
_EXTENSION_DISTANCE = 11.5
_MAX_FRAME_PENALTY = 2.5
_GAP_PENALTY = 0.15  # per frame that is not speech in both recordings
_MAX_GAP_PENALTY = 25.0
_MAX_SCORE_DROP = 250.0
_INITIAL_RADIUS_FRAMES = 300
_MAX_BRIDGED_FRAMES = 60
_PADDING_FRAMES = 20

# A posting is one int64: hash, repeat flag, recording and frame, from the high bits to the low.
_FRAME_BITS = 26  # 186 hours
_RECORDING_BITS = 12
_KEY_SHIFT = _FRAME_BITS + _RECORDING_BITS
_LOCATION_MASK = (1 << _KEY_SHIFT) - 1
_FRAME_MASK = (1 << _FRAME_BITS) - 1
_RECORDING_MASK = (1 << _RECORDING_BITS) - 1
_MAX_SHARD_PEAKS = 3_000_000  # up to 6 postings each
_MIN_TABLE_POSTINGS = 1_000_000
_FILTER_BITS = 20
_MIN_INDEX_PAIRS_PER_RECORDING = 8


class _Seed(NamedTuple):
    """Query frames `start` to `end` may recur `offset` frames later in the other recording."""

    offset: int
    start: int
    end: int


def _make_postings(landmarks: Landmarks, hash_fraction: float = 1) -> Ints:
    """Return the sorted postings, with recording 0, of the lowest `hash_fraction` of hash values.

    Occurrences of a hash after the first `_MAX_HASH_REPEATS` get the repeat flag. Two flagged
    postings are never joined, which keeps the join linear on looped audio.
    """
    if len(landmarks.frames) and landmarks.frames[-1] > _FRAME_MASK:
        raise ValueError(f"frames must be at most {_FRAME_MASK}, got {landmarks.frames[-1]}")
    hashes, frames = compute_hashes(landmarks)
    if hash_fraction < 1:
        kept = np.flatnonzero(hashes < int(hash_fraction * (1 << HASH_BITS)))
        hashes, frames = hashes[kept], frames[kept]
    postings = np.sort(hashes << (_KEY_SHIFT + 1) | frames)
    keys = postings >> _KEY_SHIFT
    is_repeat = keys[_MAX_HASH_REPEATS:] == keys[:-_MAX_HASH_REPEATS]
    postings[_MAX_HASH_REPEATS:][is_repeat] |= 1 << _KEY_SHIFT
    return postings


class _InvertedIndex:
    """The postings of one shard's recordings, sorted by hash."""

    def __init__(self, postings: Sequence[Ints]) -> None:
        self.postings = np.concatenate(postings)
        self.postings.sort()
        self.key_starts: Ints | None = None
        if len(self.postings) >= _MIN_TABLE_POSTINGS:
            # A direct-address table avoids the cache misses of a binary search.
            self.key_starts = np.zeros((2 << HASH_BITS) + 1, np.int32)
            for start in range(0, len(self.postings), _MIN_TABLE_POSTINGS):
                keys = self.postings[start : start + _MIN_TABLE_POSTINGS] >> _KEY_SHIFT
                self.key_starts[keys[0] + 1 : keys[-1] + 2] += np.bincount(keys - keys[0])
            np.cumsum(self.key_starts, out=self.key_starts)

    def find_ranges(self, query: Ints) -> tuple[Ints, Ints]:
        """Return the start and end of the postings that join with each posting of `query`."""
        keys = query >> _KEY_SHIFT
        start_keys = keys & ~1
        end_keys = start_keys + 2 - (keys & 1)
        if self.key_starts is not None:
            return self.key_starts.take(start_keys), self.key_starts.take(end_keys)
        return (
            self.postings.searchsorted(start_keys << _KEY_SHIFT),
            # For the highest hash, end_keys << _KEY_SHIFT would overflow int64.
            self.postings.searchsorted((end_keys - 1) << _KEY_SHIFT | _LOCATION_MASK, "right"),
        )

    def find_seeds(
        self, query: Ints, ranges: tuple[Ints, Ints], is_requested: Bools
    ) -> dict[int, list[_Seed]]:
        """Return the seeds of `query` in each recording that `is_requested` keeps."""
        starts, ends = ranges
        hits = self.postings.take(expand_ranges(starts, ends))
        frames = np.repeat(query & _FRAME_MASK, ends - starts)
        recordings = hits >> _FRAME_BITS & _RECORDING_MASK
        kept = np.flatnonzero(is_requested.take(recordings))
        frames = frames[kept]
        return _cluster_hits(recordings[kept], (hits[kept] & _FRAME_MASK) - frames, frames)


def _cluster_hits(recordings: Ints, offsets: Ints, frames: Ints) -> dict[int, list[_Seed]]:
    """Group hash hits by recording, offset and query frame. Larger clusters come first."""
    seeds: dict[int, list[_Seed]] = defaultdict(list)
    if len(frames) < _MIN_SEED_HITS:
        return seeds
    diagonals = (recordings << (_FRAME_BITS + 2)) + offsets
    order = diagonals.argsort()
    diagonals = diagonals[order]
    groups = np.cumsum(np.diff(diagonals, prepend=diagonals[0]) > 1)
    is_kept = np.bincount(groups)[groups] >= _MIN_SEED_HITS
    order = order[is_kept]
    if not len(order):
        return seeds
    positions = groups[is_kept] << (_FRAME_BITS + 1) | frames[order]
    position_order = positions.argsort()
    order, positions = order[position_order], positions[position_order]
    boundaries = np.flatnonzero(np.diff(positions) > _MAX_SEED_GAP_FRAMES) + 1
    starts, ends = np.append(0, boundaries), np.append(boundaries, len(order))
    hit_counts = ends - starts
    mean_offsets = (2 * np.add.reduceat(offsets[order], starts) + hit_counts) // (2 * hit_counts)
    first_hits, last_hits = order[starts], order[ends - 1]
    rows = np.column_stack(
        [recordings[first_hits], mean_offsets, frames[first_hits], frames[last_hits] + 1]
    )
    is_seed = (hit_counts >= _MIN_SEED_HITS) & (rows[:, 3] - rows[:, 2] >= _MIN_SEED_FRAMES)
    rows = rows[is_seed][np.argsort(-hit_counts[is_seed], kind="stable")]
    for recording, *fields in rows.tolist():
        seeds[recording].append(_Seed(*fields))
    return seeds


def _compare_codes(
    query: Landmarks, other: Landmarks, offset: int, start: int, end: int
) -> tuple[Ints, Ints]:
    """Return the query frames in [start, end) that are speech in both, and their distances."""
    low, high = query.frames.searchsorted(np.array([start, end], np.int32))
    frames = query.frames[low:high]
    shifted_frames = frames + offset
    indices = other.frames.searchsorted(shifted_frames)
    is_common = other.frames.take(indices, mode="clip") == shifted_frames
    distances = np.bitwise_count(query.codes[low:high] ^ other.codes.take(indices, mode="clip"))
    return frames[is_common], distances[is_common]


def _extend_alignment(scores: Floats) -> tuple[int, bool]:
    """Return the length of the best prefix of `scores`, and whether the X-drop rule ended it."""
    totals = np.zeros(len(scores) + 1)
    scores.cumsum(out=totals[1:])
    end = int((np.maximum.accumulate(totals) - totals > _MAX_SCORE_DROP).argmax())
    return int(totals[: end or None].argmax()), end > 0


def _verify_seed(query: Landmarks, other: Landmarks, seed: _Seed) -> tuple[int, Ints] | None:
    """Return the refined offset and the unpadded query spans of `seed`, or None if it is false."""
    best_score, offset, anchor = 0.0, 0, 0
    for candidate in (seed.offset, seed.offset - 1, seed.offset + 1):
        frames, distances = _compare_codes(query, other, candidate, seed.start - 30, seed.end + 30)
        if len(frames):
            totals = (_MATCH_DISTANCE - distances).cumsum()
            gains = totals - np.minimum.accumulate(totals)
            peak = gains.argmax()
            if gains[peak] > best_score:
                best_score, offset, anchor = gains[peak], candidate, int(frames[peak])
    if best_score < _MIN_MATCH_SCORE / 5:
        return None
    min_frame = max(int(query.frames[0]), int(other.frames[0]) - offset)
    max_frame = min(int(query.frames[-1]), int(other.frames[-1]) - offset)
    start, end = seed.start - _INITIAL_RADIUS_FRAMES, seed.end + _INITIAL_RADIUS_FRAMES
    while True:
        frames, distances = _compare_codes(query, other, offset, start, end)
        scores = np.maximum(_EXTENSION_DISTANCE - distances, -_MAX_FRAME_PENALTY)
        gap_penalties = np.minimum(_GAP_PENALTY * (frames[1:] - frames[:-1] - 1), _MAX_GAP_PENALTY)
        center = int(frames.searchsorted(anchor))
        left_count, is_left_done = _extend_alignment((scores[:-1] - gap_penalties)[:center][::-1])
        right_count, is_right_done = _extend_alignment((scores[1:] - gap_penalties)[center:])
        is_left_done |= start <= min_frame
        is_right_done |= end > max_frame
        if is_left_done and is_right_done:
            break
        width = end - start
        start, end = start - width * (not is_left_done), end + width * (not is_right_done)
    if left_count + right_count + 1 < _MIN_MATCH_FRAMES:
        return None
    matched = slice(center - left_count, center + right_count + 1)
    totals = (_MATCH_DISTANCE - distances[matched]).cumsum()
    if (totals - np.minimum.accumulate(totals)).max() < _MIN_MATCH_SCORE:
        return None
    return offset, _group_frames(frames[matched])


def _group_frames(frames: Ints) -> Ints:
    """Return the spans of sorted, non-empty `frames`, with short gaps bridged."""
    (gaps,) = (frames[1:] - frames[:-1] > _MAX_BRIDGED_FRAMES).nonzero()
    spans = np.empty((len(gaps) + 1, 2), np.int64)
    spans[0, 0], spans[1:, 0] = frames[0], frames[gaps + 1]
    spans[-1, 1], spans[:-1, 1] = frames[-1] + 1, frames[gaps] + 1
    return spans


def _pad_spans(spans: Ints, landmarks: Landmarks) -> Ints:
    """Widen and merge `spans`, within the first and last speech frame of `landmarks`."""
    padded = spans + np.array([-_PADDING_FRAMES, _PADDING_FRAMES])
    padded = np.minimum(np.maximum(padded, landmarks.frames[0]), landmarks.frames[-1] + 1)
    return merge_spans(padded) if len(padded) > 1 else padded


def _align_seeds(query: Landmarks, other: Landmarks, seeds: list[_Seed]) -> Ints:
    """Return the verified matches, (count, 3): unpadded query start and end frame, and offset."""
    matches = [np.empty((0, 3), np.int64)]
    # Seeds that earlier matches cover in both recordings are skipped, so a loop is aligned once.
    query_mask = np.zeros(query.frames[-1] + 1, bool)
    other_mask = np.zeros(other.frames[-1] + 1, bool)
    for seed in seeds:
        other_range = slice(max(seed.start + seed.offset, 0), seed.end + seed.offset)
        if query_mask[seed.start : seed.end].all() and other_mask[other_range].all():
            continue
        if alignment := _verify_seed(query, other, seed):
            offset, spans = alignment
            matches.append(np.column_stack([spans, np.full(len(spans), offset)]))
            start, end = int(spans[0, 0]), int(spans[-1, 1])
            query_mask[max(start - 2, 0) : end + 2] = True
            other_mask[max(start + offset - 2, 0) : end + offset + 2] = True
    return np.concatenate(matches)


def _compute_digest(landmarks: Landmarks) -> bytes:
    """Return a digest of the contents of `landmarks`."""
    return hashlib.sha256(b"".join(array.tobytes() for array in landmarks)).digest()


def _split_shards(
    recordings: Sequence[Landmarks], indices: Sequence[int], hash_fraction: float = 1
) -> Iterator[list[int]]:
    """Split `indices` of `recordings` into shards that each fit one inverted index."""
    shard: list[int] = []
    peak_count = 0
    for index in indices:
        shard.append(index)
        peak_count += len(recordings[index].peak_frames)
        if peak_count * hash_fraction >= _MAX_SHARD_PEAKS or len(shard) > _RECORDING_MASK:
            yield shard
            shard, peak_count = [], 0
    if shard:
        yield shard


def _make_shard_postings(
    recordings: Sequence[Landmarks], shard: list[int], hash_fraction: float = 1
) -> list[Ints]:
    """Return the postings of each recording of `shard`, numbered by its position in `shard`."""
    return [
        _make_postings(recordings[index], hash_fraction) | position << _FRAME_BITS
        for position, index in enumerate(shard)
    ]


def _make_filtered_index(query: Ints, postings: list[Ints]) -> _InvertedIndex:
    """Index those of `postings` that pass a Bloom filter of the hashes of `query`."""
    shift = _KEY_SHIFT + 1 + HASH_BITS - _FILTER_BITS
    is_present = np.zeros(1 << _FILTER_BITS, bool)
    is_present[query >> shift] = True
    return _InvertedIndex([part.compress(is_present.take(part >> shift)) for part in postings])


def _find_pair_seeds(
    first: Sequence[Landmarks], second: Sequence[Landmarks], pairs: Ints
) -> Iterator[tuple[int, int, list[_Seed]]]:
    """Yield the first index, second index and seeds of each of the sorted `pairs` with seeds."""
    for shard in _split_shards(second, np.unique(pairs[:, 1]).tolist()):
        postings = _make_shard_postings(second, shard)
        posting_counts = np.array([len(part) for part in postings])
        shard_pairs = pairs[(pairs[:, 1] >= shard[0]) & (pairs[:, 1] <= shard[-1])]
        is_dense = len(shard_pairs) >= _MIN_INDEX_PAIRS_PER_RECORDING * len(shard)
        shard_index = _InvertedIndex(postings) if is_dense else None
        first_indices, starts = np.unique(shard_pairs[:, 0], return_index=True)
        partner_lists = np.split(np.searchsorted(shard, shard_pairs[:, 1]), starts[1:])
        for first_index, partners in zip(first_indices.tolist(), partner_lists, strict=True):
            query = _make_postings(first[first_index])
            index = shard_index
            if index is not None:
                ranges = index.find_ranges(query)
                # If the query hits most of the shard, scanning only its partners is cheaper.
                if 4 * (ranges[1] - ranges[0]).sum() > posting_counts[partners].sum():
                    index = None
            if index is None:
                index = _make_filtered_index(query, [postings[partner] for partner in partners])
                ranges = index.find_ranges(query)
            is_requested = np.zeros(len(shard), bool)
            is_requested[partners] = True
            for position, seeds in index.find_seeds(query, ranges, is_requested).items():
                yield first_index, shard[position], seeds


def _find_identical_pairs(
    first: Sequence[Landmarks], second: Sequence[Landmarks], pairs: Ints
) -> Bools:
    """Return whether each row of `pairs` names two equal, non-empty fingerprints."""
    labels: dict[bytes, int] = {}
    columns = []
    for recordings, indices in zip((first, second), pairs.T, strict=True):
        recording_labels = np.full(len(recordings), -1)
        for index in np.unique(indices).tolist():
            if len(recordings[index].frames):
                digest = _compute_digest(recordings[index])
                recording_labels[index] = labels.setdefault(digest, len(labels))
        columns.append(recording_labels[indices])
    return (columns[0] == columns[1]) & (columns[0] >= 0)


def find_shared_spans(
    first: Sequence[Landmarks], second: Sequence[Landmarks], pairs: Ints
) -> dict[tuple[int, int], tuple[Ints, Ints]]:
    """Find the audio that the two recordings of each pair share.

    `pairs` (pair_count, 2) holds indices into `first` and `second`. The result maps each pair that
    shares audio to its spans in the first and in the second recording, each (count, 2) in 10 ms
    frames. A pair's spans depend only on its own two recordings.
    """
    pairs = np.asarray(pairs, np.int64)
    if not pairs.size:
        return {}
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"pairs must have shape (pair_count, 2), got {pairs.shape}")
    if pairs.min() < 0 or (pairs.max(axis=0) >= (len(first), len(second))).any():
        raise IndexError(f"pairs must index {len(first)} first and {len(second)} second recordings")
    pairs = np.column_stack(np.divmod(np.unique(pairs @ (len(second), 1)), len(second)))
    shared_spans = {}
    is_identical = _find_identical_pairs(first, second, pairs)
    for first_index, second_index in pairs[is_identical].tolist():
        spans = _pad_spans(_group_frames(first[first_index].frames), first[first_index])
        shared_spans[first_index, second_index] = spans, spans.copy()
    for first_index, second_index, seeds in _find_pair_seeds(first, second, pairs[~is_identical]):
        query, other = first[first_index], second[second_index]
        matches = _align_seeds(query, other, seeds)
        if len(matches):
            shared_spans[first_index, second_index] = (
                _pad_spans(matches[:, :2], query),
                _pad_spans(matches[:, :2] + matches[:, 2:], other),
            )
    return dict(sorted(shared_spans.items()))


def find_prompt_spans(recording: Landmarks, prompts: Landmarks) -> Ints:
    """Return the spans (count, 2), in 10 ms frames, of `recording` that hold any of `prompts`."""
    pairs = np.zeros((1, 2), np.int64)
    shared_spans = find_shared_spans([recording], [prompts], pairs) if len(prompts.frames) else {}
    return shared_spans[0, 0][0] if shared_spans else np.empty((0, 2), np.int64)


def _find_prompt_candidates(
    recordings: Sequence[Landmarks], speakers: Sequence[str]
) -> Iterator[tuple[int, Landmarks]]:
    """Yield the speaker count and the fingerprint of each span that enough speakers share."""
    peak_count = sum(len(recording.peak_frames) for recording in recordings)
    hash_fraction = max(
        _MAX_UNSAMPLED_PEAKS / max(peak_count, _MAX_UNSAMPLED_PEAKS), _MIN_HASH_FRACTION
    )
    shards = list(_split_shards(recordings, range(len(recordings)), hash_fraction))
    indexes = [
        _InvertedIndex(_make_shard_postings(recordings, shard, hash_fraction)) for shard in shards
    ]
    speaker_labels = np.unique(np.array(speakers), return_inverse=True)[1]
    shard_labels = [speaker_labels[shard] for shard in shards]
    # Copies of a candidate are not queried again, so a prompt in every recording costs one query.
    covered_spans: dict[int, list[Ints]] = defaultdict(list)
    for query_index, query in enumerate(recordings):
        remainder = query
        if query_index in covered_spans:
            covered = _pad_spans(np.concatenate(covered_spans[query_index]), query)
            remainder = select_spans(query, np.r_[0, covered.ravel(), _FRAME_MASK].reshape(-1, 2))
        postings = _make_postings(remainder, hash_fraction)
        seeds = {}
        for shard, labels, index in zip(shards, shard_labels, indexes, strict=True):
            is_other_speaker = labels != speaker_labels[query_index]
            shard_seeds = index.find_seeds(postings, index.find_ranges(postings), is_other_speaker)
            seeds.update({shard[position]: value for position, value in shard_seeds.items()})
        if len({speakers[other] for other in seeds}) < MIN_PROMPT_SPEAKERS - 1:
            continue
        matches = {other: _align_seeds(query, recordings[other], seeds[other]) for other in seeds}
        speaker_spans = defaultdict(list)
        for other, rows in matches.items():
            if len(rows):
                speaker_spans[speakers[other]].append(rows[:, :2])
        speaker_counts = np.ones(query.frames[-1] + 1, np.int32)
        for spans in speaker_spans.values():
            speaker_counts[expand_ranges(*merge_spans(np.concatenate(spans)).T)] += 1
        frames = np.flatnonzero(speaker_counts >= MIN_PROMPT_SPEAKERS)
        if not len(frames):
            continue
        for start, end in _group_frames(frames).tolist():
            # Among hundreds of speakers, a few alignments overshoot the prompt by chance.
            counts = speaker_counts[start:end]
            core = start + np.flatnonzero(counts >= _MIN_EDGE_SPEAKER_FRACTION * counts.max())
            start = core[0] if core[0] - start <= _MAX_OVERSHOOT_FRAMES else start
            end = core[-1] + 1 if end - core[-1] <= _MAX_OVERSHOOT_FRAMES else end
            candidate = select_spans(query, np.array([[start, end]]))
            yield int(np.median(speaker_counts[start:end])), candidate
        for other, rows in matches.items():
            if len(rows):
                covered_spans[other].append(rows[:, :2] + rows[:, 2:])


def find_prompts(recordings: Sequence[Landmarks], speakers: Sequence[str]) -> Landmarks:
    """Return the fingerprint of the audio that `MIN_PROMPT_SPEAKERS` or more speakers share.

    `speakers` names the speaker of each of `recordings`. The prompts are laid end to end on a new
    time axis, those of the most speakers first, up to `MAX_PROMPT_FRAMES` speech frames. The result
    is empty if there are none, and depends on neither the recordings' order nor the names.
    """
    if len(recordings) != len(speakers):
        raise ValueError(f"got {len(recordings)} recordings but {len(speakers)} speakers")
    order = sorted(range(len(recordings)), key=lambda index: _compute_digest(recordings[index]))
    candidates = sorted(
        _find_prompt_candidates([recordings[i] for i in order], [speakers[i] for i in order]),
        key=lambda item: (-item[0], -len(item[1].frames), _compute_digest(item[1])),
    )
    prompts = concatenate_landmarks([])
    for _, candidate in candidates:
        stored_part = select_spans(candidate, find_prompt_spans(candidate, prompts))
        if len(candidate.frames) - len(stored_part.frames) < _MIN_NEW_PROMPT_FRAMES:
            continue
        frames = candidate.frames[: MAX_PROMPT_FRAMES - len(prompts.frames)]
        if not len(frames):
            break
        part = select_spans(candidate, np.array([[frames[0], frames[-1] + 1]]))
        shift = (prompts.frames[-1] + _PROMPT_GAP_FRAMES if len(prompts.frames) else 0) - frames[0]
        part = part._replace(frames=part.frames + shift, peak_frames=part.peak_frames + shift)
        prompts = concatenate_landmarks([prompts, part])
    return prompts
