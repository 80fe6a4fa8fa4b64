/* A USB camera at /dev/video63, for a process that has this library in LD_PRELOAD.
 *
 * It answers the calls that FFmpeg's v4l2 demuxer makes, and lends it memory-mapped buffers as a
 * driver does. The environment says what it shows:
 *
 *   CAMERA_FORMAT    YUYV or MJPG
 *   CAMERA_PICTURES  a folder of the files 0 to 9, which are shown in turn
 *   CAMERA_FRAMES    how many frames it gives before it is unplugged; the next open plugs it in
 *
 * If the device is closed while a buffer is still lent, it says so on stderr.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WIDTH = 128, HEIGHT = 96, BUFFERS = 32, BUFFER_BYTES = WIDTH * HEIGHT * 2, RATE = 50 };

static int device = -1, frames;
static atomic_bool lent[BUFFERS];

static int fail(int code) {
    errno = code;
    return -1;
}

int open64(const char *path, int flags, ...) {
    if (strcmp(path, "/dev/video63") == 0) {
        frames = 0;
        device = memfd_create("buffers", 0);
        return ftruncate(device, BUFFERS * BUFFER_BYTES) ? -1 : device;
    }
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open(const char *path, int flags, ...) __attribute__((alias("open64")));

int close(int descriptor) {
    if (descriptor == device) {
        device = -1;
        for (int i = 0; i < BUFFERS; i++)
            if (atomic_exchange(&lent[i], 0))
                fprintf(stderr, "closed while buffer %d is lent\n", i);
    }
    return syscall(SYS_close, descriptor);
}

static int lend(struct v4l2_buffer *buffer) {
    if (frames == atoi(getenv("CAMERA_FRAMES")))
        return fail(ENODEV);
    int index = 0;
    while (index < BUFFERS && lent[index])
        index++;
    if (index == BUFFERS)
        return fail(EAGAIN);

    char path[4096], picture[BUFFER_BYTES];
    snprintf(path, sizeof path, "%s/%d", getenv("CAMERA_PICTURES"), frames % 10);
    FILE *file = fopen(path, "rb");
    size_t size = fread(picture, 1, sizeof picture, file);
    fclose(file);
    usleep(1000000 / RATE);

    lent[index] = 1;
    buffer->index = index;
    buffer->flags = 0;
    buffer->bytesused = pwrite(device, picture, size, index * BUFFER_BYTES);
    gettimeofday(&buffer->timestamp, NULL);
    frames++;
    return 0;
}

static int answer(unsigned request, void *argument) {
    struct v4l2_buffer *buffer = argument;
    switch (request) {
    case VIDIOC_QUERYCAP:
        *(struct v4l2_capability *)argument =
            (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT: {
        const char *code = getenv("CAMERA_FORMAT");
        ((struct v4l2_format *)argument)->fmt.pix = (struct v4l2_pix_format){
            WIDTH, HEIGHT, v4l2_fourcc(code[0], code[1], code[2], code[3]), V4L2_FIELD_NONE};
        return 0;
    }
    case VIDIOC_G_PARM:
    case VIDIOC_S_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture =
            (struct v4l2_captureparm){.capability = V4L2_CAP_TIMEPERFRAME, .timeperframe = {1, RATE}};
        return 0;
    case VIDIOC_G_INPUT:
        *(int *)argument = 0;
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        buffer->length = BUFFER_BYTES;
        return 0;
    case VIDIOC_QBUF:
        lent[buffer->index] = 0;
        return 0;
    case VIDIOC_DQBUF:
        return lend(buffer);
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    default:
        return fail(ENOTTY);
    }
}

int ioctl(int descriptor, unsigned long request, void *argument) {
    if (descriptor == device && device >= 0)
        return answer(request, argument);
    return syscall(SYS_ioctl, descriptor, request, argument);
}
