#include "kernelhost/supervisor/keeper_link.h"

void keeper_link_ask(struct supervisor *s, enum keeper_request request)
{
    packet_send(s->keeper, &(unsigned char){request}, 1, NULL);
}
