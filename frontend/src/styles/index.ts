import base from "./base.css";
import controls from "./controls.css";
import details from "./details.css";
import graph from "./graph.css";
import marks from "./marks.css";
import sidebar from "./sidebar.css";
import status from "./status.css";
import toolbar from "./toolbar.css";
import trees from "./trees.css";

export const styles = [base, controls, marks, sidebar, status, toolbar, trees, graph, details].join("\n");
