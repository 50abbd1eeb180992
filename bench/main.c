#include <stdio.h>

int main(void)
{
    fputs("hutch-bench: there are no measures yet\n", stderr);
    return 2;
}
