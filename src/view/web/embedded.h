/* The files of view/web/page, which cmake/embed.cmake builds into the program. */
#pragma once

#define EMBEDDED_PROFILE_MARK "PROFILE_GOES_HERE"

/* page.html, with its style and scripts inside it. */
extern const char embedded_page[];

extern const char embedded_picture_style[];
