"""GStreamer's RTSP server on loopback, for the system's Python: rtsp_server.py PORT PHOTO [PASSWORD].

It streams the photo in H.264. A row of blocks along the top gives the time at which each frame was made.
"""

import sys
import time

import cv2
import gi
import numpy as np

gi.require_versions({"Gst": "1.0", "GstRtsp": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

port, photo, *password = sys.argv[1:]
picture = cv2.resize(cv2.imread(photo), (256, 320))


def start_pushing(_factory, media):
    source = media.get_element().get_by_name("source")

    def push():
        milliseconds = int(time.time() * 1000)
        picture[:8] = np.repeat([255 * (milliseconds >> bit & 1) for bit in range(32)], 8)[:, None]
        source.emit("push-buffer", Gst.Buffer.new_wrapped(picture.tobytes()))
        return True

    timer = GLib.timeout_add(40, push)
    media.connect("unprepared", lambda _: GLib.source_remove(timer))


Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    "appsrc name=source is-live=true do-timestamp=true format=time "
    "caps=video/x-raw,format=BGR,width=256,height=320,framerate=25/1 ! "
    "videoconvert ! video/x-raw,format=I420 ! "
    "x264enc tune=zerolatency speed-preset=ultrafast key-int-max=25 ! rtph264pay name=pay0"
)
factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)  # TCP only, so that nothing listens beyond loopback
factory.connect("media-configure", start_pushing)
if password:
    auth, token, permissions = (
        GstRtspServer.RTSPAuth(),
        GstRtspServer.RTSPToken(),
        GstRtspServer.RTSPPermissions(),
    )
    token.set_string("media.factory.role", "user")
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", password[0]), token)
    for permission in ("access", "construct"):
        permissions.add_permission_for_role("user", f"media.factory.{permission}", True)
    factory.set_permissions(permissions)
    server.set_auth(auth)
server.get_mount_points().add_factory("/door", factory)
assert server.attach(None), "cannot listen"
GLib.MainLoop().run()
