"""Watches many cameras through one set of engines, and says who is in view of each.

python samples/many_cameras.py people.db 0 csi://0 rtsp://yard.local/stream
"""

import sys

import edgeface

gallery, *cameras = sys.argv[1:]
in_view = {}

with edgeface.Pipeline(gallery) as pipeline, pipeline.watch(cameras) as watch:
    for result in watch.frames():
        names = sorted(face.name or "a stranger" for face in result.faces)
        if names != in_view.get(result.source):
            in_view[result.source] = names
            print(f"{result.source}: {', '.join(names) or 'nobody'}", flush=True)
    for stats in watch.stats():
        print(f"{stats.source}: {stats.frames} frames, {stats.dropped} dropped")
