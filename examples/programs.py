"""Seven ordinary NumPy programs, run unchanged on NumPy and on clcore.array.

    python examples/programs.py [NAME ...]

Each takes the array module as `np`. The photographs and the digits come with scikit-image and scikit-learn.
"""

import math
import sys
import time

import numpy


def kmeans(np, pixels, centers, steps=10):
    """Reduce a photograph to a few colours."""
    for _ in range(steps):
        distances = ((pixels[:, None] - centers[None]) ** 2).sum(-1)
        members = distances.argmin(axis=1)[:, None] == np.arange(len(centers))
        totals = (members[:, :, None] * pixels[:, None]).sum(axis=0)
        centers = totals / np.maximum(members.sum(axis=0), 1).astype(pixels.dtype)[:, None]
    return centers


def heat(np, plate, steps=50):
    """Let a photograph diffuse, updating slices in place."""
    u = plate.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def black_scholes(np, price, strike, years, rate=0.02, volatility=0.3):
    """The price of European calls, with the normal distribution of Abramowitz and Stegun, 26.2.17."""

    def normal(x):
        t = 1 / (1 + 0.2316419 * np.abs(x))
        series = t * (
            0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
        )
        tail = np.exp(-0.5 * x * x) * series / math.sqrt(2 * math.pi)
        return np.where(x > 0, 1 - tail, tail)

    spread = volatility * np.sqrt(years)
    d1 = (np.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
    return price * normal(d1) - strike * np.exp(-rate * years) * normal(d1 - spread)


def nbody(np, position, mass, steps=5, dt=0.01):
    """Every body pulls on every other."""
    position, velocity = position.copy(), np.zeros_like(position)
    for _ in range(steps):
        apart = position[None] - position[:, None]
        pull = mass * ((apart**2).sum(-1) + 0.01) ** -1.5
        velocity += dt * (apart * pull[:, :, None]).sum(axis=1)
        position += dt * velocity
    return position


def conjugate_gradient(np, image, stiffness=20.0):
    """Smooth a photograph, by solving (1 + stiffness * Laplacian) x = image."""

    def apply(x):
        around = np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1)
        return x + stiffness * (4 * x - around)

    x, residual, direction = np.zeros_like(image), image.copy(), image.copy()
    error = first_error = np.vdot(residual, residual)
    while error > 1e-10 * first_error:
        applied = apply(direction)
        step = error / np.vdot(direction, applied)
        x += step * direction
        residual -= step * applied
        error, previous = np.vdot(residual, residual), error
        direction = residual + error / previous * direction
    return x


def sobel(np, image):
    """The histogram of a photograph's edge strengths."""
    p = np.pad(image, 1, mode="edge")
    across = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    down = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    counts, _ = np.histogram(np.sqrt(across**2 + down**2), bins=32, range=(0, 2))
    return counts


def logistic_regression(np, features, labels, steps=100):
    """Tell odd digits from even ones."""
    x = (features - features.mean(axis=0)) / (features.std(axis=0) + 0.1)
    weights = np.zeros(x.shape[1], x.dtype)
    for _ in range(steps):
        predicted = 1 / (1 + np.exp(-(x @ weights)))
        weights -= 0.5 * (x.T @ (predicted - labels)) / len(labels)
    return weights


def inputs(stride=1):
    """For each program, its arrays. A stride above 1 thins them out."""
    from skimage import data
    from sklearn.datasets import load_digits

    random = numpy.random.default_rng(0)
    grey = data.retina()[::stride, ::stride, 1] / 255
    pixels = data.astronaut()[::stride, ::stride].reshape(-1, 3) / 255
    digits = load_digits()
    options, bodies = 2_000_000 // stride**2, 2000 // stride
    arrays = {
        kmeans: (pixels, random.choice(pixels, 16, replace=False)),
        heat: (grey,),
        black_scholes: tuple(random.uniform(*bounds, options) for bounds in [(5, 30), (1, 100), (0.25, 10)]),
        nbody: (random.normal(size=(bodies, 3)), random.random(bodies) / bodies),
        conjugate_gradient: (grey,),
        sobel: (grey,),
        logistic_regression: (digits.data, digits.target % 2),
    }
    return {program: [each.astype("float32") for each in given] for program, given in arrays.items()}


def timed(program, np, arrays):
    start = time.perf_counter()
    result = numpy.asarray(program(np, *arrays))
    return result, time.perf_counter() - start


def main(names):
    import clcore.array as xp

    programs = {program.__name__: (program, arrays) for program, arrays in inputs().items()}
    if unknown := set(names) - set(programs):
        sys.exit(f"there is no program {min(unknown)}; there are {', '.join(programs)}")
    print(xp.get_queue().device)
    print(f"{'':20} {'NumPy':>9} {'first run':>10} {'later':>9} {'speed-up':>9} {'difference':>11}")
    for name in names or programs:
        program, arrays = programs[name]
        on_device = [xp.asarray(each) for each in arrays]
        _, first = timed(program, xp, on_device)
        result, ours = min((timed(program, xp, on_device) for _ in range(2)), key=lambda pair: pair[1])
        expected, theirs = min((timed(program, numpy, arrays) for _ in range(2)), key=lambda pair: pair[1])
        difference = numpy.abs(result - expected).max() / numpy.abs(expected).max()
        times = f"{theirs * 1e3:6.1f} ms {first * 1e3:7.0f} ms {ours * 1e3:6.1f} ms"
        print(f"{name:20} {times} {theirs / ours:8.1f}x {difference:11.1e}")


if __name__ == "__main__":
    main(sys.argv[1:])
