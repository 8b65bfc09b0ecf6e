"""Train a phone model on a data directory, with a recogniser's lattices as the teacher."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, sparse

from kaldiplug.arrays import Floats, Ints
from kaldiplug.asr.recogniser import Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.screening import detect_side_speech
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.feat.lda import estimate_lda
from kaldiplug.io import store
from kaldiplug.phonetic.model import PhoneModel
from kaldiplug.phonetic.network import FRAME_STEP, INPUT_OFFSETS, TimeDelayNetwork, splice_inputs
from kaldiplug.posterior.phone_names import normalize_phone_name
from kaldiplug.posterior.transition_info import TransitionInfo

FILTER_BANK = Cepstra(
    "fbank", 8000.0, 32.0, num_mel_bins=48, low_freq=40.0, high_freq=3900.0, window_type="hamming"
)
USED_BANDS = slice(5, 46)  # about 220 to 3,550 Hz, which every telephone channel passes
# Each cepstral coefficient's scale, which brings its variance near 1.
INPUT_SCALES = np.array([0.1, 0.2, 0.25, 0.3, *np.linspace(0.4, 0.9, 16)])
SPECTRAL_FLOOR = 0.002
HIDDEN_DIM, DILATIONS = 160, (1, 2, 3)
SILENCE_MERGE_COST = 0.05  # relative to that of speech states
CHUNK_FRAMES, BATCH_CHUNKS, BUFFER_SIDES = 64, 24, 300
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY, WARM_UP_STEPS = 0.012, 0.9, 0.03, 30


@dataclass(frozen=True)
class Example:
    """One side's `log_energies` (frame_count, band_count) and most probable `labels`."""

    log_energies: Floats
    labels: Ints


def read_example(dataset: CachedDataset, side: Side) -> Example:
    chain = replace(FeatureChain.spliced(FILTER_BANK.dim, 0, 0), norm_means=False)
    speech = FrontEnd(chain, FILTER_BANK, "lattices").load(
        dataset, detect_side_speech(dataset, side, None)
    )
    posteriors = speech.posteriors
    order = np.lexsort((posteriors.weights, posteriors.entry_frames))
    labels = posteriors.ids[order[posteriors.offsets[1:] - 1]]
    return Example(speech.features.astype(np.float16), labels)


def name_pdf_phones(transition_info: TransitionInfo) -> np.ndarray:
    """Return the phone of each pdf, without stress or word position; SIL for any non-speech."""
    names = np.full(transition_info.num_pdfs, "SIL", object)
    for pdf, phone in zip(transition_info.pdfs, transition_info.phones, strict=True):
        if pdf >= 0 and phone not in transition_info.silence_phones:
            names[pdf] = normalize_phone_name(transition_info.phone_names[phone])
    return names.astype(str)


def cluster_pdfs(examples: Sequence[Example], pdf_phones: np.ndarray, state_count: int) -> Ints:
    """Merge pdfs of one phone by Ward's criterion; return each pdf's state, sorted by phone."""
    pdf_count, counts, sums, scatter = len(pdf_phones), 1e-3, 0.0, 0.0
    for example in examples:
        cepstra = example.log_energies.astype(float) @ make_projection()
        padded = np.pad(cepstra - cepstra.mean(0), ((6, 6), (0, 0)), "edge")
        frames = np.hstack([padded[start : start + len(cepstra)] for start in range(0, 13, 3)])
        shape, columns = (pdf_count, len(frames)), np.arange(len(frames))
        assignment = sparse.csr_array((np.ones(len(frames)), (example.labels, columns)), shape)
        counts, sums = counts + assignment.sum(1), sums + assignment @ frames
        scatter += frames.T @ frames
    means = sums / counts[:, None] @ estimate_lda(counts, sums, scatter, 40).T

    def compute_merge_costs(pdf: int) -> Floats:
        costs = counts * counts[pdf] / (counts + counts[pdf]) * ((means - means[pdf]) ** 2).sum(1)
        costs[(pdf_phones != pdf_phones[pdf]) | (counts == 0)] = costs[pdf] = np.inf
        return costs * (SILENCE_MERGE_COST if pdf_phones[pdf] == "SIL" else 1)

    roots = np.arange(pdf_count)
    costs = np.array([compute_merge_costs(pdf) for pdf in roots])
    for _ in range(pdf_count - max(state_count, len(set(pdf_phones)))):
        kept, merged = divmod(costs.argmin(), pdf_count)
        means[kept] = np.average(means[[kept, merged]], 0, counts[[kept, merged]])
        counts[kept], counts[merged] = counts[kept] + counts[merged], 0
        roots[roots == merged] = kept
        costs[merged] = costs[:, merged] = np.inf
        costs[kept] = costs[:, kept] = compute_merge_costs(kept)
    phone_indices = np.unique(pdf_phones, return_inverse=True)[1]
    return np.unique(phone_indices * pdf_count + roots, return_inverse=True)[1]


def make_projection() -> Floats:
    projection = np.zeros((FILTER_BANK.dim, len(INPUT_SCALES)), np.float32)
    basis = fft.dct(np.eye(len(projection[USED_BANDS])), norm="ortho")
    projection[USED_BANDS] = basis[:, : len(INPUT_SCALES)] * INPUT_SCALES
    return projection


def initialize_network(priors: Floats, rng: np.random.Generator) -> TimeDelayNetwork:
    layers = [
        (len(INPUT_OFFSETS) * len(INPUT_SCALES), HIDDEN_DIM, 1.0),
        *[(3 * HIDDEN_DIM, HIDDEN_DIM, 0.7)] * len(DILATIONS),
        (HIDDEN_DIM, len(priors), 0.1),
    ]
    weights = [
        np.pad(rng.normal(0, gain / rows**0.5, (rows, columns)), ((0, 1), (0, 0)))
        for rows, columns, gain in layers
    ]
    weights[-1][-1] = np.log(priors)
    return TimeDelayNetwork(tuple(matrix.astype(np.float32) for matrix in weights), DILATIONS)


def augment_example(
    model: PhoneModel, example: Example, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Return inputs and labels after a random frequency warp, tempo, contrast and floor."""
    bands = np.arange(FILTER_BANK.dim)
    shifts = rng.uniform(-2.2, 2.2) * (1 - np.exp(-bands / 14)) + rng.normal(0, 0.3)
    warp = np.maximum(1 - abs(bands[:, None] - np.clip(bands + shifts, 0, bands[-1])), 0)
    tempo = np.exp(rng.uniform(-0.15, 0.3))
    frames = np.arange(0, len(example.labels) - 1, tempo).round().astype(int)
    log_energies = example.log_energies[frames].astype(np.float32) @ warp.astype(np.float32)
    curve = np.cos(np.outer(bands / 15, [1, 2, 3])) @ rng.normal(0, 0.07, 3)
    log_energies -= log_energies.mean(0)
    log_energies *= np.exp(rng.normal(0.08, 0.12) + curve)
    floored = replace(model, spectral_floor=SPECTRAL_FLOOR * np.exp(rng.uniform(-1.6, 1.9)))
    return floored.compute_inputs(log_energies), example.labels[frames]


def draw_chunks(
    model: PhoneModel, examples: Sequence[Example], rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Return shuffled chunks of spliced inputs with their context, and the frames' labels."""
    length, inputs, labels = CHUNK_FRAMES + 2 * model.network.context, [], []
    for index in rng.permutation(len(examples))[:BUFFER_SIDES]:
        frames, frame_labels = augment_example(model, examples[index], rng)
        spliced, centers = splice_inputs(frames), frame_labels[-INPUT_OFFSETS[0] :: FRAME_STEP]
        for start in range(rng.integers(CHUNK_FRAMES), len(spliced) - length, CHUNK_FRAMES):
            inputs.append(spliced[start : start + length])
            labels.append(centers[start : start + length])
    order = rng.permutation(len(inputs))
    return np.array([inputs[index] for index in order]), np.array(labels)[order]


def orthogonalize(matrix: Floats) -> Floats:
    """Bring the singular values near 1 by Newton-Schulz iterations, as the Muon optimizer does."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def compute_batch_gradients(
    network: TimeDelayNetwork, inputs: Floats, labels: Ints
) -> tuple[list[Floats], float]:
    """Return the gradients of the cross-entropy of a batch of chunks, and its mean in nats."""
    layers = network.compute_layers(inputs.reshape(-1, inputs.shape[2]))
    logits = layers[-1][1]
    errors = np.exp(np.maximum(logits - logits.max(1, keepdims=True), np.float32(-30)))
    errors /= errors.sum(1, keepdims=True)
    frames = np.arange(len(errors))
    targets = frames, labels.ravel()[network.context : -network.context]
    spans_chunks = frames % inputs.shape[1] >= CHUNK_FRAMES
    loss = float(-np.log(errors[targets][~spans_chunks]).mean())
    errors[targets] -= 1
    errors[spans_chunks] = 0
    return network.compute_gradients(layers, errors), loss


def train_network(
    model: PhoneModel, examples: Sequence[Example], epochs: float, rng: np.random.Generator
) -> None:
    """Update the weights of `model` in place."""
    frame_count = sum(len(example.labels) for example in examples) / FRAME_STEP
    step, step_count = 0, int(epochs * frame_count / (CHUNK_FRAMES * BATCH_CHUNKS)) + 1
    network = model.network
    velocities = [np.zeros_like(weights) for weights in network.weights]
    while step < step_count:
        inputs, labels = draw_chunks(model, examples, rng)
        losses = []
        for start in range(0, len(inputs), BATCH_CHUNKS)[: step_count - step]:
            batch = slice(start, start + BATCH_CHUNKS)
            gradients, loss = compute_batch_gradients(network, inputs[batch], labels[batch])
            rate = LEARNING_RATE * min(1, (step + 1) / WARM_UP_STEPS) * (1 - step / step_count)
            for weights, velocity, gradient in zip(
                network.weights, velocities, gradients, strict=True
            ):
                velocity *= MOMENTUM
                velocity += gradient
                weights *= 1 - rate * WEIGHT_DECAY
                weights -= rate * orthogonalize(gradient + MOMENTUM * velocity)
            losses.append(loss)
            step += 1
        print(f"Step {step} of {step_count}: cross-entropy {np.mean(losses):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data directory with audio")
    parser.add_argument("asr", help="the experiment directory that holds its lattices")
    parser.add_argument("lang", help="the recogniser's lang directory")
    parser.add_argument("output", help="the .npz file to write")
    parser.add_argument("--states", type=int, default=512, help="the number of tied states")
    parser.add_argument("--epochs", type=float, default=5, help="passes over the speech")
    args = parser.parse_args()

    recogniser = Recogniser.read(args.asr, args.lang)
    with CachedDataset(DataDir.read(args.data), "background", recogniser) as dataset:
        examples = [read_example(dataset, side) for side in dataset.data.sides.values()]
    min_frames = 3 * FRAME_STEP * CHUNK_FRAMES
    if not (examples := [each for each in examples if len(each.labels) > min_frames]):
        parser.error(f"{args.data}: no side has over {min_frames} frames of decoded speech")
    pdf_phones = name_pdf_phones(recogniser.inventory)
    pdf_to_state = cluster_pdfs(examples[::3], pdf_phones, args.states)
    examples = [replace(each, labels=pdf_to_state[each.labels]) for each in examples]
    state_phones = pdf_phones[np.unique(pdf_to_state, return_index=True)[1]]
    phones, state_to_phone = np.unique(state_phones, return_inverse=True)
    labels = np.concatenate([each.labels for each in examples])
    counts = np.bincount(labels, minlength=len(state_phones)) + 1
    priors, rng = (counts / counts.sum()).astype(np.float32), np.random.default_rng(0)
    model = PhoneModel(
        FILTER_BANK,
        make_projection(),
        SPECTRAL_FLOOR,
        initialize_network(priors, rng),
        tuple(phones.tolist()),
        state_to_phone.astype(np.int32),
        priors,
    )
    train_network(model, examples, args.epochs, rng)
    store.save(args.output, model)


if __name__ == "__main__":
    main()
