/* usage: images FILE ROUNDS. Decodes, enlarges and encodes an image with stb, and prints a checksum. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

enum {
    SIDE = 288,
    RGB = 3,
    SIZE = SIDE * SIDE * RGB
};

static unsigned char encoded[2 * SIZE];
static int encoded_size;

static void append(void *context, void *data, int size)
{
    (void)context;
    memcpy(encoded + encoded_size, data, (size_t)size);
    encoded_size += size;
}

static unsigned decode_again(void)
{
    int width, height, channels;
    unsigned char *pixels = stbi_load_from_memory(encoded, encoded_size, &width, &height, &channels, RGB);
    unsigned sum = (unsigned)encoded_size;
    for (int i = 0; i < SIZE; i += 101)
        sum = sum * 31 + pixels[i];
    stbi_image_free(pixels);
    encoded_size = 0;
    return sum;
}

int main(int argc, char **argv)
{
    static unsigned char resized[SIZE];
    unsigned sum = 0;
    for (long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0; rounds > 0; rounds--) {
        int width, height, channels;
        unsigned char *pixels = stbi_load(argv[1], &width, &height, &channels, RGB);
        if (!pixels)
            return 2;
        stbir_resize_uint8(pixels, width, height, 0, resized, SIDE, SIDE, 0, RGB);
        stbi_image_free(pixels);
        stbi_write_png_to_func(append, NULL, SIDE, SIDE, RGB, resized, 0);
        sum += decode_again();
        for (int quality = 95; quality > 40; quality -= 25) {
            stbi_write_jpg_to_func(append, NULL, SIDE, SIDE, RGB, resized, quality);
            sum += decode_again();
        }
    }
    printf("%u\n", sum);
    return 0;
}
