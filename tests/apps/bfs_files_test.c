/* am-bfs's files: as people save them, damaged, and when the output cannot be written. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/apps/apps.h"

TestSuite(bfs_files, .timeout = 240);

#define BANNER "%%MatrixMarket matrix coordinate "
#define CLEAN "1 2\n1 3\n3 40\n"
#define CLEAN_TREE "1 1 0\n2 1 1\n3 1 1\n40 3 2\n"

static struct outcome search(int ranks, const char *name, const char *content)
{
    return RUN(.argv = LIST(built("am-bfs"), "--input", write_temp(name, content), "--output",
                            in_temp("tree")),
               .ranks = ranks);
}

Test(bfs_files, messy_files_give_the_clean_files_tree)
{
    static const char *const files[] = {
        CLEAN,
        "1\t2\r\n1\t3\r\n3\t40",
        "1,2\r1,3\r3,40\r",
        "\357\273\2771;2\n1;3\n3;40\n",
        "1\302\2402\n1,\302\2403\n3 40\302\240\n",
        "1|2\n1 | 3\n3 , 40\n",
        "\"1\",\"2\"\n'1','3'\n\" 3\", \"40\"\n",
        "  1   2  \n\n \t\n1\t\t3\n,,\n\"\";\"\"\n003 +40\n",
        "# one\n% two\n// three\n1 2 # four\n1,3 # five, six\n\"# seven, eight\",\n3 40\n",
        "Roads in 2024\n\nfrom,to\n1,2\n1,3\n3,40\n",
        "Graph 7\nu v\n1 2\n1 3\n3 40\n",
        "2024 road network\n1 2\n1 3\n3 40\n",
        "sep=;\nA;B;Cost\n1;2;0,5\n1;3;1,5\n3;40;\n",
        "1 2 {'weight': 3, 'to': 9}\n1 3 {}\n3 40 {}\n",
        "1,2,\"a, \"\"b\"\" 7\",\n1,3,it's\n3,40,C#\n",
        "Id,Target,Source\n7,2,1\n8,3,1\n9,40,3\n",
        "Id,Source,Target,Label\n7,1,2,\n8,1,3,x\n9,3,40,\n",
        ",u,v\n0,1,2\n1,1,3\n2,3,40\n",
        "\"V1\" \"V2\"\n\"1\" 1 2\n\"2\" 1 3\n\"3\" 3 40\n",
        "V1 V2\n1 1 2\n2 1 3\n3 3 40\n",
        "\"w\"\t\"from\"\t\"to\"\n\"a b\"\t9\t1\t2\n\"c\"\t9\t1\t3\n\"d\"\t9\t3\t40\n",
        "from to\n1 2 5\n1 3 6\n3 40 7\n",
        "\tu\tv\n0\t1\t2\n1\t1\t3\n2\t3\t40\n",
        "edge_id,node_1,node_2\n0,1,2\n1,1,3\n2,3,40\n",
        "road;lanes;Vertex A;Vertex B\n17;2;1;2\n5;2;1;3\n9;4;3;40\n",
        "Edge ID,From Node,To Node\n0,1,2\n1,1,3\n2,3,40\n",
        "node_2,edge_id,node_1\nno,no,no\n2,0,1\n3,1,1\n40,2,3\n",
        "# id u v\n0 1 2\n1 1 3\n2 3 40\n",
        "# edges from here to there\n1 2 7 8 9\n1 3 7 8 9\n3 40 7 8 9\n",
        "citing,cited,year1,year2\n1,2,5,6\n1,3,5,7\n3,40,7,8\n",
        "node,parent,depth\n2,1,1\n3,1,1\n40,3,2\n",
        "name,from,to\nMain St,1,2\n12 High St,1,3\n\"Rue A, B\",3,40\n",
        "name\tfrom\tto\nRoute 66\t1\t2\n\t1\t3\nA 1 2\t3\t40\n",
        "source_name,target_name,source_id,target_id\na,b,1,2\na,c,1,3\nc,d,3,40\n",
        "1 2 5\n1 3\n3 40 7\n",
        "c roads\nc 9 9\np sp 40 3\nc arcs\na 1 2 7\na 1 3 9\na 3 40 1\n",
        "p edge 40 3\r\nn 1 5\r\ne 1 2\r\ne 1 3\r\ne 3 40\r\n",
        "p tw 40 3\n1 2\n1 3\n3 40\n",
        (BANNER "pattern\n40 40 3\n1 2\n1 3\n3 40\n"),
        ",1,2\n,1,3\n,3,40\n",
        "1.0 2.0\n1.000000000000000000e+00 3.000000000000000000e+00\n3 4e+01\n",
        "# Nodes: 4 Edges: 3\n1 2\n1 3\n3 40\n2 1\n2 2\n",
        (BANNER "pattern symmetric\n% c\n\n40 40 3\n2 1\n3 1\n40 3\n"),
        "Title\n%%matrixmarket MATRIX Coordinate Pattern General\r\n40,40,3\r\n1,2\n1,3\n3,40\n",
        (BANNER "real general\n40 40 3\n1 2 -1\n1 3 0\n3 40 nan\n\n"),
        "%MatrixMarket matrix coordinate complex hermitian\n40 40 3\n2 1 0 1\n3 1 0 1\n40 3 1 1\n",
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        unlink(in_temp("tree"));
        struct outcome o = search(i % 4 ? 0 : 3, "graph", files[i]);
        cr_assert_eq(o.status, 0, "%s\n%s", files[i], o.err);
        cr_assert_str_eq(read_file(in_temp("tree")), CLEAN_TREE, "%s", files[i]);
    }
}

Test(bfs_files, bad_files_get_one_message_with_the_line_and_lose_nothing)
{
    static const char *const cases[][3] = {
        {"", "g.mtx: ", "no edges"},
        {"alice bob\nbob carol\n", ":1: ", "must be whole numbers"},
        {"1 x\n2 3\n", ":1: ", "expected two vertex numbers"},
        {"u,v,w\n1,x,y\n2,3,z\n", ":2: ", "expected two vertex numbers"},
        {"1 2\r\n\r\n3 x\r\n", ":3: ", "'x' is not a whole number"},
        {"1 2\nx y\n", ":2: ", "'x' is not a whole number"},
        {"1 2\n3", ":2: ", "ends after '3'"},
        {"1,2,5\n3,,5\n", ":2: ", "vertex is missing"},
        {"1\t2\t5\n3\t\t5\n", ":2: ", "a cell is empty"},
        {"1 2\n#N/A\t3\n", ":2: ", "'#N/A' is not a whole number"},
        {"1 2\n4\302\240000\t3\n", ":2: ", "no-break space"},
        {"-1 2\n", ":1: ", "negative"},
        {"1 2.5\n", ":1: ", "not a whole number"},
        {"1 0x10\n2 3\n", ":1: ", "expected two vertex numbers"},
        {"1 2.000\n", ":1: ", "thousands separator"},
        {"1,234;5\n", ":1: ", "'234;5'"},
        {"5 1,234\n", ":1: ", "one kind of separator"},
        {"1 1.23457E+11\n", ":1: ", "rounded by a spreadsheet"},
        {"1 281474976710656\n", ":1: ", "outside the range 0 to 281474976710655"},
        {"1 18446744073709551617\n", ":1: ", "outside the range"},
        {"1,2,\"note\n3,4\"\n", ":1: ", "quote is not closed"},
        {"1 2\n3 \033[2J\n", ":2: ", "'?[2J'"},
        {"# Nodes: 4 Edges: 4\n" CLEAN, ":4: ", "cut short"},
        {"4 4\n2 4\n1 3\n2 4\n1 3\n", ":1: ", "--format metis or --format edges"},
        {"4 4\n2 3\n1 3 4\n1 2\n", ":1: ", "lists of neighbours"},
        {"1 2 3\n2 1 3 4\n3 1 2\n4 2\n", ":1: ", "--format adjacency"},
        {"0,1,0\n1,0,1\n0,1,0\n", ":1: ", "adjacency matrix"},
        {",a,b,c\n1,0,5,0\n2,5,0,7\n3,0,7,0\n", ":2: ", "adjacency matrix"},
        {"4 3\n1 2\n2 3\n2 4\n", ":1: ", "counts of vertices and edges"},
        {"from to\n1 10 20\n2 20 30\n", ":2: ", "--columns 2,3"},
        {"nr,von,nach\n7,10,20\n4,20,30\n", ":2: ", "--columns 2,3"},
        {"id,u,v\n0,1,2\nTotal,1,2\n", ":3: ", "looks like a total"},
        {"id,u,v\n0,1,\n1,2,\n", ":2: ", "ends after '1'"},
        {"a,1,2\nb,2,3\n", ":1: ", "--columns 2,3"},
        {"p sp 3 2\na 1 2 7\n", ":2: ", "cut short"},
        {"p sp 3 1\na 1 4 7\n", ":2: ", "range 1 to 3"},
        {"p sp 3 1\nq 1 2\n", ":2: ", "expected an edge"},
        {"p cnf 3 1\n1 2 0\n", ":1: ", "not a graph"},
        {"3 3 1\n1 2\n", ":1: ", "size line"},
        {BANNER "pattern general\n% only\n", ":2: ", "before its size line"},
        {BANNER "pattern general\n3 3 2\n1 2\n", ":3: ", "after 1 of 2 entries"},
        {BANNER "real general\n3 3 2\n1 2 1\n2 3", ":4: ", "with a value"},
        {BANNER "pattern general\n3 3 1\n1 2\n2 3\n", ":4: ", "more entries"},
        {BANNER "pattern general\n3 3 1\n0 2\n", ":3: ", "range 1 to 3"},
        {BANNER "pattern general\n3 4 1\n1 2\n", ":2: ", "must be square"},
        {BANNER "pattern general\n0 0 0\n", ":2: ", "not in the graph"},
        {BANNER "pattern general\n9 9 900000000000000\n", ":2: ", "cannot fit in memory"},
        {BANNER "patern general\n", ":1: ", "'patern'"},
        {"%%MatrixMarket matrix array real general\n1 1\n1\n", ":2: ", "coordinate format"},
    };
    write_temp("tree", "earlier results\n");
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct outcome o = search((int)(i % 4), "g.mtx", cases[i][0]);
        assert_refused(o, 2, cases[i][1], cases[i][2]);
        assert_contains(o.err, in_temp("g.mtx"));
    }
    cr_assert_str_eq(read_file(in_temp("tree")), "earlier results\n");
}

Test(bfs_files, lists_of_neighbours_and_stated_layouts_are_read)
{
    static const char *const cases[][5] = {
        {"g.graph", "4 4\n2 4\n1 3\n2 4\n1 3\n", "1 2 1"},
        {"g", "4 4\n2 4\n1 3\n2 4\n1 3\n", "1 2 1", "--format", "metis"},
        {"g", "4 4\n2 4\n1 3\n2 4\n1 3\n", "1 1", "--format", "edges"},
        {"g", "% 2 is alone\r\n5 3\r\n3 4\r\n\r\n% c\r\n1\r\n1 5\r\n4\r\n\r\n", "1 2 1"},
        {"g", "3 2 1\n2 3\n1 3 3 1\n2 1\n", "1 1 1"},
        {"g", "3 2 111 2\n1 3 3 2 3\n1 0 0 1 3 3 1\n1 2 2 2 1\n", "1 1 1"},
        {"g.graph", CLEAN, "1 2 1"},
        {"g.adjlist", "# networkx\n1 2 3\n2\n3 40\n40\n", "1 2 1"},
        {"g", "1: 2, 3\n3: 40\n", "1 2 1", "--format", "adjacency"},
        {"g", "from to\n1 10 20\n2 20 30\n", "1 1 1", "--columns", "2,3"},
        {"g", "Main St,10,20\n1 High St,20,30\n", "1 1 1", "--columns", "3,2"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *const *c = cases[i];
        struct outcome o =
            RUN(.argv = LIST(built("am-bfs"), "--input", write_temp(c[0], c[1]), c[3], c[4]));
        assert_status(o, 0);
        cr_assert(strstr(o.out, text("levels: %s\n", c[2])), "%s\n%s", c[1], o.out);
    }
}

Test(bfs_files, a_damaged_metis_file_is_refused_with_its_fault)
{
    static const char *const cases[][3] = {
        {"4 4\n2 4\n1 3\n2 4\n", ":4: ", "lines for 3 of its 4 vertices"},
        {"3 2\n2\n1 3\n1\n", ":4: ", "only one of its ends"},
        {"3 4\n2\n1 3\n2\n", ":4: ", "has 2 edges, but line 1 declares 4"},
        {"3 2\n2\n1 3\n2\n1\n", ":5: ", "more lines than the 3 vertices"},
        {"3 2\n1\n0 2\n1\n", ":2: ", "its own neighbour"},
        {"3 2\n2\n1 4\n2\n", ":3: ", "range 1 to 3"},
        {"2 1 1\n2 5\n1\n", ":3: ", "a weight is missing"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(search(0, "g.graph", cases[i][0]), 2, cases[i][1], cases[i][2]);
}

static struct outcome search_pipe(const char *producer)
{
    return RUN(.shell = text("%s | '%s' --input /dev/stdin", producer, built("am-bfs")));
}

Test(bfs_files, what_is_not_a_text_file_is_named)
{
    assert_refused(search_pipe("printf '\\377\\3761\\0 \\0002\\0'"), 2, ":1: ", "UTF-16");
    assert_refused(search_pipe("head -c 3000000 /dev/zero | tr '\\0' 7"), 2, ":1: ", "longer than");
    assert_refused(RUN(.argv = LIST(built("am-bfs"), "--input", in_temp("none")), .ranks = 3), 2,
                   "none: ", "No such file");
    assert_refused(RUN(.argv = LIST(built("am-bfs"), "--input", in_temp("."))), 2, "cannot read",
                   "directory");
    assert_contains(search_pipe("printf '" CLEAN "'").out, "levels: 1 2 1\n");
}

/* Both are longer than the part of a file that decides its format, and the hub than a line. */
Test(bfs_files, large_metis_graphs_are_read_from_a_pipe)
{
    const char *cycle = "awk 'BEGIN { n = 120000; print n, n; for (i = 0; i < n; i++) "
                        "print (i + 119) % n + 1, (i + n - 119) % n + 1 }'";
    assert_contains(search_pipe(cycle).out, "reached: 120000\nlevels: 1 2 2 ");
    const char *star = "{ echo 200001 200000; yes 200001 | head -n 200000; seq -s ' ' 200000; }";
    assert_contains(search_pipe(star).out, "levels: 1 1 199999\n");
}

/* Their edges alone would take 64 MB. */
Test(bfs_files, declared_vertices_count_towards_memory_at_once)
{
    const char *const *starts =
        LIST(BANNER "pattern general\n4000000 4000000 2000000\n",
             "# Nodes: 4000000 Edges: 2000000\n1 2\n", "p sp 4000000 2000000\n");
    for (; *starts; starts++)
        assert_refused(RUN(.argv = LIST("prlimit", "--as=150000000", built("am-bfs"), "--input",
                                        write_temp("g", *starts))),
                       2, "cannot fit in memory", "4000000 vertices");
}

static struct outcome search_from(const char *content, const char *root)
{
    return RUN(.argv = LIST(built("am-bfs"), "--input", write_temp("g", content), "--root", root),
               .ranks = 3);
}

Test(bfs_files, the_root_must_be_a_vertex_but_needs_no_edge)
{
    const char *matrix = BANNER "pattern general\n5 5 1\n2 3\n";
    assert_refused(search_from(CLEAN, "4"), 2, "g:3: ", "root 4 is not in the graph");
    assert_refused(search_from(matrix, "6"), 2, "g:2: ", "root 6 is not in the graph");
    assert_contains(search_from(matrix, "5").out, "reached: 1\nlevels: 1\n");
    assert_contains(search_from(CLEAN "7 7\n", "7").out, "reached: 1\nlevels: 1\n");
    assert_contains(search_from("0 281474976710655\n", "281474976710655").out, "levels: 1 1\n");
}

Test(bfs_files, a_failed_write_keeps_the_old_output)
{
    const char *tree = write_temp("tree", "earlier results\n"), *graph = in_temp("graph");
    assert_status(RUN(.shell = text("seq 200000 | sed 's/^/0 /' >'%s'", graph)), 0);
    assert_refused(
        RUN(.argv = LIST(built("am-bfs"), "--input", graph, "--output", "/dev/full"), .ranks = 2),
        1, "/dev/full: ", "No space");
    assert_refused(RUN(.argv = LIST(built("am-bfs"), "--input", graph, "--output", graph)), 2,
                   graph, "would replace an input");
    assert_refused(RUN(.argv = LIST(built("am-bfs"), "--input", graph, "--output", in_temp("a/b")),
                       .ranks = 2),
                   2, "a/b: ", "cannot write");
    /* Long labels make the file larger than the limit, while the memory behind it is not. */
    assert_status(
        RUN(.shell = text("seq 400000 | sed 's/^/100000000000000 100000000/' >'%s'", graph)), 0);
    assert_refused(RUN(.argv = LIST("prlimit", "--fsize=12000000", built("am-bfs"), "--input",
                                    graph, "--output", tree)),
                   1, tree, "too large");
    cr_assert_str_eq(read_file(tree), "earlier results\n");
    cr_assert_str_eq(RUN(.argv = LIST("ls", in_temp("."))).out, "graph\ntree\n");
}

Test(bfs_files, the_output_keeps_its_link_and_its_mode)
{
    const char *target = write_temp("target", "earlier results\n");
    cr_assert(chmod(target, 0640) == 0 && symlink(target, in_temp("tree")) == 0);
    assert_status(search(2, "graph", CLEAN), 0);
    cr_assert_str_eq(read_file(target), CLEAN_TREE);
    struct stat after;
    cr_assert(stat(target, &after) == 0 && (after.st_mode & 0777) == 0640);
}

/* Its edges alone would take 64 MB. */
Test(bfs_files, a_sparse_graph_is_refused_for_its_vertices)
{
    const char *script =
        "ulimit -v 150000 && awk -v step=$1 'BEGIN {"
        "for (i = 0; i < 2000000; i++) print i * step % 4000000, i * step % 4000000 + 1"
        "}' | $0 --input /dev/stdin";
    assert_refused(RUN(.argv = LIST("sh", "-c", script, built("am-bfs"), "2")), 2,
                   "cannot fit in memory", "vertices");
    assert_status(RUN(.argv = LIST("sh", "-c", script, built("am-bfs"), "1000")), 0);
}
