/* Describes a picture that the daemon converts into a model's input. Include nnmux.h. */
#ifndef NNMUX_FRAME_H_
#define NNMUX_FRAME_H_

#include "types.h"

/* All have 8 bits a sample, and are named by the order of their bytes in memory. */
typedef int32_t nnmux_format;
enum {
  NNMUX_NV12 = 1, /* A plane of Y, and one of U,V pairs at half the width and height. */
  NNMUX_NV21 = 2, /* The same with V,U pairs. */
  NNMUX_I420 = 3, /* Planes of Y, U and V, the last two at half the width and height. */
  NNMUX_YUYV = 4, /* Y,U,Y,V for each two pixels. */
  NNMUX_UYVY = 5,
  NNMUX_RGB = 6,
  NNMUX_BGR = 7,
  NNMUX_RGBA = 8,
  NNMUX_BGRA = 9,
  NNMUX_GREY = 10
};

typedef int32_t nnmux_matrix;
enum { NNMUX_BT601 = 0, NNMUX_BT709 = 1, NNMUX_BT2020 = 2 };

typedef int32_t nnmux_range;
enum { NNMUX_LIMITED_RANGE = 0 /* Y from 16 to 235. */, NNMUX_FULL_RANGE = 1 };

typedef int32_t nnmux_fit;
enum {
  NNMUX_STRETCH = 0,
  NNMUX_LETTERBOX = 1,          /* Keeps the proportions, and pads both sides. */
  NNMUX_LETTERBOX_TOP_LEFT = 2, /* Pads only the right or the bottom. */
  NNMUX_CENTER_CROP = 3         /* Keeps the proportions, and cuts both sides. */
};

typedef int32_t nnmux_layout;
enum {
  NNMUX_ANY_LAYOUT = 0, /* Whichever the input's shape implies. */
  NNMUX_NCHW = 1,
  NNMUX_NHWC = 2
};

#define NNMUX_MAX_PLANES 3
#define NNMUX_MAX_CHANNELS 4

typedef struct nnmux_plane {
  /* From the start of the region or the data. For a later plane, 0 means after the one before. */
  size_t offset;
  /* In bytes. The first plane's default is no padding, and the others' follows from the first's. */
  size_t stride;
  /* Null, or in nnmux_bind() another buffer that a later plane lies in, from whose start `offset`
   * then counts. */
  nnmux_buffer* buffer;
} nnmux_plane;

/* In pixels. */
typedef struct nnmux_rectangle {
  uint32_t x;
  uint32_t y;
  uint32_t width;
  uint32_t height;
} nnmux_rectangle;

/* None for the default, one for all channels, or one for each of the input's, in its order. */
typedef struct nnmux_channel_values {
  int32_t count;
  float values[NNMUX_MAX_CHANNELS];
} nnmux_channel_values;

/* Only the format, the width and the height have no default. The tensor or region that a frame goes
 * with states the shape that the picture becomes: with rank 0, the model's, and the crop's size for
 * an open height or width. Its size is at least what the planes need. */
typedef struct nnmux_frame {
  size_t struct_size; /* sizeof(nnmux_frame) */
  nnmux_format format;
  uint32_t width;
  uint32_t height;
  uint32_t rows; /* That the first plane has room for, such as 1088 for a height of 1080. */
  nnmux_plane planes[NNMUX_MAX_PLANES];
  nnmux_matrix matrix; /* These two apply to YUV formats. */
  nnmux_range range;
  nnmux_rectangle crop; /* All zeros for the whole frame. */
  nnmux_fit fit;
  nnmux_layout layout;
  int32_t bgr; /* Non-zero if the model takes blue first. */
  /* A pixel p, from 0 to 255, stands for (p - mean) * scale, which a quantised input stores by its
   * own scale and zero point. `scale` is 1/255 by default. An integer input with neither gets the
   * pixels as they are, less 128 for int8. */
  nnmux_channel_values mean;
  nnmux_channel_values scale;
  nnmux_channel_values pad; /* The pixel around a letterbox. */
} nnmux_frame;

/* Takes a point of the model's input back to the frame: x * scale_x + offset_x, and so for y. Both
 * are in pixels, from the outer corner of the first. */
typedef struct nnmux_mapping {
  uint32_t width; /* Of the model's input. */
  uint32_t height;
  double scale_x;
  double scale_y;
  double offset_x;
  double offset_y;
} nnmux_mapping;

#endif /* NNMUX_FRAME_H_ */
