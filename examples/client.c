/* Asks `ebbline serve` for one plan, using only libzmq and msgpack-c. docs/wire.md has the protocol.
 *
 *     cc examples/client.c -o client -lzmq -lmsgpackc && ./client [ENDPOINT]
 *
 * From msgpack-c 6, the library is -lmsgpack-c.
 */
#include <msgpack.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

enum { ROWS = 3, REQUEST_ID = 1, TIMEOUT_MS = 5000 };

static void pack_text(msgpack_packer *out, const char *text) {
    msgpack_pack_str(out, strlen(text));
    msgpack_pack_str_body(out, text, strlen(text));
}

static void pack_number(msgpack_packer *out, const char *key, double value) {
    pack_text(out, key);
    msgpack_pack_double(out, value);
}

static void pack_column(msgpack_packer *out, const char *key, const double *values) {
    pack_text(out, key);
    msgpack_pack_array(out, ROWS);
    for (int row = 0; row < ROWS; row++) msgpack_pack_double(out, values[row]);
}

static void pack_state(msgpack_packer *out) {
    const int64_t ue[ROWS] = {17, 17, 42};
    msgpack_pack_map(out, 13);
    pack_text(out, "v"), msgpack_pack_int(out, 1);
    pack_text(out, "type"), pack_text(out, "cell");
    pack_text(out, "id"), msgpack_pack_int(out, REQUEST_ID);
    pack_text(out, "cell"), pack_text(out, "enb-1");
    pack_number(out, "time_s", (double)time(NULL));
    pack_number(out, "slot_s", 1.0);
    pack_number(out, "capacity_bps", 40e6);
    pack_number(out, "target_bps", 32e6);
    pack_number(out, "load_bps", 21e6);
    pack_text(out, "ue"), msgpack_pack_array(out, ROWS);
    for (int row = 0; row < ROWS; row++) msgpack_pack_int64(out, ue[row]);
    pack_column(out, "remaining_bytes", (double[]){7.1e6, 2.1e6, 38.5e6});
    pack_column(out, "deadline_s", (double[]){30, 60, 90});
    pack_column(out, "link_bps", (double[]){4e6, 4e6, 4e6});
}

/* The value under `key`, or NULL if there is none of that type. Keys come in any order. */
static const msgpack_object *field(msgpack_object map, const char *key, msgpack_object_type type) {
    for (uint32_t i = 0; map.type == MSGPACK_OBJECT_MAP && i < map.via.map.size; i++) {
        const msgpack_object_kv *entry = &map.via.map.ptr[i];
        if (entry->key.type == MSGPACK_OBJECT_STR && entry->key.via.str.size == strlen(key) &&
            memcmp(entry->key.via.str.ptr, key, strlen(key)) == 0)
            return entry->val.type == type ? &entry->val : NULL;
    }
    return NULL;
}

static int show_plan(msgpack_object reply) {
    const msgpack_object *id = field(reply, "id", MSGPACK_OBJECT_POSITIVE_INTEGER);
    const msgpack_object *qos = field(reply, "qos", MSGPACK_OBJECT_ARRAY);
    const msgpack_object *rate = field(reply, "rate_bps", MSGPACK_OBJECT_ARRAY);
    if (!id || id->via.u64 != REQUEST_ID || !qos || !rate || qos->via.array.size != ROWS ||
        rate->via.array.size != ROWS) {
        msgpack_object_print(stderr, reply); /* an `error` has a code and a message */
        fputc('\n', stderr);
        return 1;
    }
    for (int row = 0; row < ROWS; row++)
        printf("row %d: qos %d, %.0f bit/s\n", row, (int)qos->via.array.ptr[row].via.u64,
               rate->via.array.ptr[row].via.f64);
    return 0;
}

int main(int argc, char **argv) {
    const char *endpoint = argc > 1 ? argv[1] : "tcp://127.0.0.1:5560";
    const int timeout_ms = TIMEOUT_MS, no_linger = 0;
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_DEALER);
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
    zmq_setsockopt(socket, ZMQ_LINGER, &no_linger, sizeof no_linger);

    msgpack_sbuffer request;
    msgpack_packer packer;
    msgpack_sbuffer_init(&request);
    msgpack_packer_init(&packer, &request, msgpack_sbuffer_write);
    pack_state(&packer);

    zmq_msg_t frame;
    msgpack_unpacked reply;
    zmq_msg_init(&frame);
    msgpack_unpacked_init(&reply);
    int status = 1;
    if (zmq_connect(socket, endpoint) < 0 || zmq_send(socket, request.data, request.size, 0) < 0 ||
        zmq_msg_recv(&frame, socket, 0) < 0)
        fprintf(stderr, "no reply from %s: %s\n", endpoint, zmq_strerror(zmq_errno()));
    else if (msgpack_unpack_next(&reply, zmq_msg_data(&frame), zmq_msg_size(&frame), NULL) != MSGPACK_UNPACK_SUCCESS)
        fprintf(stderr, "the reply is not msgpack\n");
    else
        status = show_plan(reply.data);

    msgpack_unpacked_destroy(&reply);
    zmq_msg_close(&frame);
    msgpack_sbuffer_destroy(&request);
    zmq_close(socket);
    zmq_ctx_term(context);
    return status;
}
