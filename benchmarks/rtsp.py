"""Kills and restarts a real RTSP server on loopback, behind a consumer that takes half a second a frame.

python -m benchmarks.rtsp
"""

import time

import edgeface
from tests.video.servers import Camera, age

OUTAGES = (1, 4.3, 6.6)  # seconds


def main():
    with edgeface.Pipeline() as pipeline, Camera().start() as camera, pipeline.watch(camera.url) as watch:
        frames, ages = watch.frames(), []

        def consume_slowly():
            for _ in range(10):
                ages.append(age(next(frames).image))
                time.sleep(0.5)

        next(frames)
        time.sleep(0.5)
        consume_slowly()
        for outage in OUTAGES:
            camera.kill()
            time.sleep(outage)
            camera.start()
            back = time.time()
            while next(frames).time < back:
                pass
            print(f"after {outage} s away: frames again {time.time() - back:.2f} s after its return")
            time.sleep(0.5)
            consume_slowly()
        ages.sort()
        print(f"frames' age: median {ages[len(ages) // 2] * 1000:.0f} ms, worst {ages[-1] * 1000:.0f} ms")
        print(pipeline.runtime, watch.stats()[0])


if __name__ == "__main__":
    main()
