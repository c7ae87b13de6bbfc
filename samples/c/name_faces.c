/* Enrols one person, then names the faces in raw BGR frames from standard input.
 *
 *   ffmpeg -i clip.mp4 -f rawvideo -pix_fmt bgr24 -s 1280x720 - | name_faces Ada ada.jpg 1280 720
 */
#include <edgeface.h>
#include <stdio.h>
#include <stdlib.h>

static int fail(edgeface_pipeline* pipeline) {
    fprintf(stderr, "%s\n", edgeface_last_error());
    edgeface_close(pipeline);
    return 1;
}

int main(int argc, char** argv) {
    if (argc != 5) return fprintf(stderr, "usage: %s NAME PHOTO WIDTH HEIGHT < FRAMES\n", argv[0]), 2;
    edgeface_pipeline* pipeline = edgeface_open(NULL);
    if (!pipeline || edgeface_enroll_file(pipeline, argv[1], argv[2])) return fail(pipeline);

    int width = atoi(argv[3]), height = atoi(argv[4]);
    size_t size = (size_t)3 * width * height;
    void* pixels = edgeface_frame_buffer(pipeline, size);
    if (!pixels) return fail(pipeline);
    edgeface_frame frame = {.pixels = pixels, .width = width, .height = height, .format = EDGEFACE_BGR};

    for (int number = 0; fread(pixels, size, 1, stdin); number++) {
        edgeface_face* faces;
        int count = edgeface_identify(pipeline, &frame, &faces);
        if (count < 0) return fail(pipeline);
        for (int n = 0; n < count; n++) printf("frame %d: %s\n", number, faces[n].name ? faces[n].name : "nobody known");
        free(faces);
    }
    edgeface_close(pipeline);
    return 0;
}
