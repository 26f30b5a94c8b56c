#include "base/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include "base/library.h"
#include "base/text.h"

#define ICU_LIBRARY "libicui18n.so." U_ICU_VERSION_SHORT
#define ICU(function) LIBRARY_CALL(ICU_LIBRARY, function)

/* What ICU gives UTF-16 for any bytes at all. A file that starts with an image gets no more. */
#define NO_EVIDENCE 10

#define MARK "\xEF\xBB\xBF"
#define MAX_GROWTH 3 /* bytes of UTF-8 for one of any other encoding */
#define MAX_SIZE (INT32_MAX / MAX_GROWTH)

int encoding_preload(struct error *err)
{
    return library_load(ICU_LIBRARY, err);
}

static const char *detect(struct bytes raw, UErrorCode *status)
{
    UCharsetDetector *detector = ICU(ucsdet_open)(status);
    ICU(ucsdet_setText)(detector, raw.data, (int32_t)raw.size, status);
    const UCharsetMatch *match = ICU(ucsdet_detect)(detector, status);
    bool told = match && ICU(ucsdet_getConfidence)(match, status) > NO_EVIDENCE;
    const char *name = told ? ICU(ucsdet_getName)(match, status) : "ISO-8859-1";
    ICU(ucsdet_close)(detector);

    /* As on the web, the first name stands for the second, which adds quotes and the euro. */
    return same(name, "ISO-8859-1") ? "windows-1252" : name;
}

static int convert(struct buffer *content, const char **name, struct error *err)
{
    if (content->size > MAX_SIZE)
        return error_usage(err, "it is too large to convert; save the file as UTF-8");
    if (encoding_preload(err) < 0)
        return -1;
    UErrorCode status = U_ZERO_ERROR;
    *name = detect(buffer_view(content), &status);
    UConverter *from = ICU(ucnv_open)(*name, &status);
    ICU(ucnv_setToUCallBack)(from, ICU(UCNV_TO_U_CALLBACK_STOP), NULL, NULL, NULL, &status);
    AUTO_BUFFER struct buffer raw = *content;
    *content = (struct buffer){0};
    size_t room = raw.size * MAX_GROWTH;
    int32_t size = ICU(ucnv_toAlgorithmic)(UCNV_UTF8, from, buffer_reserve(content, room),
                                           (int32_t)room, raw.data, (int32_t)raw.size, &status);
    ICU(ucnv_close)(from);
    if (U_FAILURE(status))
        return error_usage(err, "its %s text is damaged or cut off; save the file as UTF-8", *name);
    buffer_commit(content, (size_t)size);
    return 0;
}

int encoding_to_utf8(struct buffer *content, const char **was, struct error *err)
{
    const char *name = NULL;
    struct bytes raw = buffer_view(content);

    /* UTF-8 is text already. Asked about it, ICU and uchardet both mistake one sample in six. */
    bool is_text = utf8_valid(raw) && !memchr(raw.data, '\0', raw.size);
    if (!is_text && convert(content, &name, err) < 0)
        return -1;
    while (bytes_start_with(buffer_view(content), MARK)) {
        buffer_drop_front(content, strlen(MARK));
        name = name ? name : "UTF-8 with a byte-order mark";
    }
    if (was)
        *was = name;
    return 0;
}
